// Support for clients in Python: the plugin runs JAX's host callbacks, and lets Ctrl-C end a wait.
// It calls Python's stable ABI, if the process has one, and so links with no Python.
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/types.h>

#include "plugin/ffi.h"

typedef struct PyObject PyObject;

// clang-format off
#define PYTHON_FUNCTIONS(F)                                                   \
  F(void *, PyGILState_GetThisThreadState, void)                              \
  F(int, PyGILState_Ensure, void)                                             \
  F(void, PyGILState_Release, int)                                            \
  F(int, PyErr_CheckSignals, void)                                            \
  F(void, PyErr_Fetch, PyObject **, PyObject **, PyObject **)                 \
  F(void, PyErr_NormalizeException, PyObject **, PyObject **, PyObject **)    \
  F(void, PyErr_Restore, PyObject *, PyObject *, PyObject *)                  \
  F(void, PyErr_Clear, void)                                                  \
  F(int, Py_AddPendingCall, int (*)(void *), void *)                          \
  F(void, Py_DecRef, PyObject *)                                              \
  F(PyObject *, Py_BuildValue, const char *, ...)                             \
  F(PyObject *, PyImport_ImportModule, const char *)                          \
  F(PyObject *, PyObject_CallMethod, PyObject *, const char *, const char *, ...) \
  F(PyObject *, PyMemoryView_FromMemory, void *, ssize_t, int)                \
  F(PyObject *, PyTuple_New, ssize_t)                                         \
  F(int, PyTuple_SetItem, PyObject *, ssize_t, PyObject *)                    \
  F(const char *, PyUnicode_AsUTF8AndSize, PyObject *, ssize_t *)
// clang-format on

enum { PyBUF_READ = 0x100, PyBUF_WRITE = 0x200 };

#define DECLARE_FUNCTION(result, name, ...) result (*name)(__VA_ARGS__);
static struct {
  bool is_present;
  PYTHON_FUNCTIONS(DECLARE_FUNCTION)
} py;

#define FIND_FUNCTION(result, name, ...) \
  py.is_present &= (py.name = (result(*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name)) != NULL;

static void find_functions(void) {
  py.is_present = true;
  PYTHON_FUNCTIONS(FIND_FUNCTION)
}

bool has_python(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_functions);
  return py.is_present;
}

typedef struct exception {
  PyObject *type, *value, *traceback;
} exception;

// Takes the exception that is being raised.
static exception catch_exception(void) {
  exception e = {0};
  py.PyErr_Fetch(&e.type, &e.value, &e.traceback);
  py.PyErr_NormalizeException(&e.type, &e.value, &e.traceback);
  return e;
}

static void drop_exception(exception e) {
  py.Py_DecRef(e.type);
  py.Py_DecRef(e.value);
  py.Py_DecRef(e.traceback);
}

// Ctrl-C.

static int raise_again(void *own_exception) {
  exception *e = own_exception;
  py.PyErr_Restore(e->type, e->value, e->traceback);
  free(e);
  return -1;
}

bool is_python_thread(void) { return has_python() && py.PyGILState_GetThisThreadState(); }

bool python_was_interrupted(void) {
  exception *e = malloc(sizeof *e);
  if (!e) return false;
  int gil = py.PyGILState_Ensure();
  bool has_raised = py.PyErr_CheckSignals();
  if (has_raised) *e = catch_exception();
  if (!has_raised || py.Py_AddPendingCall(raise_again, e)) {
    if (has_raised) drop_exception(*e);
    free(e);
  }
  py.PyGILState_Release(gil);
  return has_raised;
}

// Host callbacks.

// The user data that JAX brings to each run, and the ID of its type.
typedef struct host_callbacks {
  PyObject **callbacks;
  uint32_t count;
} host_callbacks;
static const int64_t kHostCallbacksType = 7357244197867843242;

bool has_python_callbacks(const run_context *context) {
  const host_callbacks *given = find_user_data(context, kHostCallbacksType);
  return given && given->count;
}

// Python refuses a view of NULL, even an empty one.
static PyObject *view_of(void *data, int64_t size, int access) {
  static char nothing;
  return py.PyMemoryView_FromMemory(size ? data : &nothing, size, access);
}

// None for a token; else the name of its element type, and views of its sizes and its elements.
static PyObject *describe_buffer(const XLA_FFI_Buffer *buffer, int access) {
  if (buffer->dtype == XLA_FFI_DataType_TOKEN) return py.Py_BuildValue("");
  hilo_dtype dtype = dtype_of_ffi(buffer->dtype);
  int64_t size = (int64_t)hilo_dtype_size(dtype);
  for (int64_t d = 0; d < buffer->rank; d++) size *= buffer->dims[d];
  return py.Py_BuildValue(
      "(sNN)", hilo_dtype_name(dtype),
      view_of(buffer->dims, buffer->rank * (int64_t)sizeof(int64_t), PyBUF_READ),
      view_of(buffer->data, size, access));
}

// NULL, with an exception, if memory runs out.
static PyObject *describe_buffers(XLA_FFI_Buffer *const *buffers, int64_t count, int access) {
  PyObject *all = py.PyTuple_New(count);
  for (int64_t i = 0; all && i < count; i++) {
    PyObject *one = describe_buffer(buffers[i], access);
    if (one && !py.PyTuple_SetItem(all, i, one)) continue;
    py.Py_DecRef(all);
    all = NULL;
  }
  return all;
}

// Takes the exception that is being raised. Its traceback and its own words are the message.
static hilo_status *status_of_exception(PyObject *helpers) {
  exception e = catch_exception();
  PyObject *words = helpers
                        ? py.PyObject_CallMethod(helpers, "describe", e.traceback ? "OO" : "(O)",
                                                 e.value, e.traceback)
                        : NULL;
  const char *message = words ? py.PyUnicode_AsUTF8AndSize(words, NULL) : NULL;
  hilo_status *status = status_new(HILO_FAILED, "the Python callback failed: %s",
                                   message ? message : "hilo._callbacks could not run it");
  py.PyErr_Clear();
  py.Py_DecRef(words);
  drop_exception(e);
  return status;
}

// The call's one attribute is the callback's position among the run's.
static PyObject *callback_of(const XLA_FFI_CallFrame *frame) {
  const host_callbacks *given = find_user_data(frame->ctx->run, kHostCallbacksType);
  if (!given || frame->attrs.size != 1 || frame->attrs.types[0] != XLA_FFI_AttrType_SCALAR)
    return NULL;
  const XLA_FFI_Scalar *index = frame->attrs.attrs[0];
  uint64_t position = scalar_load(dtype_of_ffi(index->dtype), index->value, 0).u;
  return position < given->count ? given->callbacks[position] : NULL;
}

XLA_FFI_Error *call_python(XLA_FFI_CallFrame *frame) {
  PyObject *callback = callback_of(frame);
  if (!callback || !has_python()) {
    return as_ffi_error(status_new(
        HILO_UNSUPPORTED, "it calls back into Python, and the run was not given that callback"));
  }
  int gil = py.PyGILState_Ensure();
  PyObject *helpers = py.PyImport_ImportModule("hilo._callbacks");
  PyObject *outcome = helpers
                          ? py.PyObject_CallMethod(
                                helpers, "call", "ONN", callback,
                                describe_buffers(frame->args.args, frame->args.size, PyBUF_READ),
                                describe_buffers(frame->rets.rets, frame->rets.size, PyBUF_WRITE))
                          : NULL;
  hilo_status *status = outcome ? NULL : status_of_exception(helpers);
  py.Py_DecRef(outcome);
  py.Py_DecRef(helpers);
  py.PyGILState_Release(gil);
  return as_ffi_error(status);
}
