// The extension that tells clients the layouts of arrays. All are row-major, so a layout's handle
// is only its rank.
#include <stdio.h>
#include <stdlib.h>

#include "plugin/plugin.h"

// Encodes the rank in the pointer, plus one, since clients take NULL for no layout.
PJRT_Layouts_MemoryLayout *layout_of_rank(size_t rank) {
  return (PJRT_Layouts_MemoryLayout *)(rank + 1);
}

static PJRT_Error *destroy(PJRT_Layouts_MemoryLayout_Destroy_Args *args) {
  (void)args;
  return NULL;
}

static PJRT_Error *serialize(PJRT_Layouts_MemoryLayout_Serialize_Args *args) {
  size_t rank = (uintptr_t)args->layout - 1, room = 3 + 21 * rank, length = 0;
  char *printed = malloc(room);
  if (!printed) return as_error(status_out_of_memory());
  printed[length++] = '{';
  for (size_t axis = rank; axis--;) {
    length += (size_t)snprintf(printed + length, room - length, axis ? "%zu," : "%zu", axis);
  }
  printed[length++] = '}';
  args->serialized_bytes = args->serialized_layout = printed;
  args->serialized_bytes_size = length;
  args->serialized_layout_deleter = free;
  return NULL;
}

static PJRT_Error *of_shape(PJRT_Layouts_PJRT_Client_GetDefaultLayout_Args *args) {
  args->layout = layout_of_rank(args->num_dims);
  return NULL;
}

static PJRT_Error *of_buffer(PJRT_Layouts_PJRT_Buffer_MemoryLayout_Args *args) {
  args->layout = layout_of_rank(buffer_rank(args->buffer));
  return NULL;
}

static PJRT_Error *of_parameters(PJRT_Layouts_PJRT_Executable_GetLayouts_Args *args) {
  args->num_layouts = args->executable->argument_count;
  args->layouts = args->executable->layouts;
  return NULL;
}

static PJRT_Error *of_outputs(PJRT_Layouts_PJRT_Executable_GetLayouts_Args *args) {
  args->num_layouts = args->executable->result_count;
  args->layouts = args->executable->layouts + args->executable->argument_count;
  return NULL;
}

const PJRT_Layouts_Extension kLayoutsExtension = {
    {sizeof kLayoutsExtension, PJRT_Extension_Type_Layouts,
     (PJRT_Extension_Base *)&kShardingsExtension},
    destroy,
    serialize,
    of_shape,
    of_buffer,
    of_shape,
    of_outputs,
    of_parameters};
