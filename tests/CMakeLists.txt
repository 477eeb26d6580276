# Each *_test.c is one cmocka program, named after its path: ir/dtype_test.c is ir_dtype_test.
find_library(CMOCKA cmocka REQUIRED)
find_library(MPFR mpfr REQUIRED)

file(GLOB_RECURSE SUPPORT_SOURCES CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${SUPPORT_SOURCES})
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PUBLIC SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
target_compile_definitions(test_support PUBLIC HILO_PLUGIN="$<TARGET_FILE:hilo_pjrt>")
add_dependencies(test_support hilo_pjrt)
target_link_libraries(test_support PUBLIC hilo_internal ${CMOCKA} ${MPFR})

function(add_hilo_test name)
  # Up to GCC 13, a sanitizer misreads the thread-local block of a loaded library that happens to
  # start 16 bytes into a page, and crashes. The loader's blocks are roots for leaks anyway.
  set(tls intercept_tls_get_addr=0)
  set(environment
      HILO=$<TARGET_FILE:hilo> HILO_CACHE=off PYTHONPATH=${PROJECT_SOURCE_DIR}/tests
      VIRTUAL_ENV=${PROJECT_SOURCE_DIR}/.venv  # where pjrt:cpu finds its plugin
      # LLVM allocates so often that ASan's default bookkeeping takes a third of the time.
      ASAN_OPTIONS=${tls}:malloc_context_size=12:quarantine_size_mb=32 TSAN_OPTIONS=${tls}
      LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/known_leaks.txt:print_suppressions=0)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 ENVIRONMENT "${environment}")
endfunction()

add_custom_target(runtime_tests)  # the ones that also run under ThreadSanitizer
file(GLOB_RECURSE TEST_SOURCES CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.c)
foreach(source ${TEST_SOURCES})
  string(REGEX REPLACE "\\.c$" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} test_support)
  add_hilo_test(${name} ${name})
  if(name MATCHES "^(runtime|plugin|devices_cuda)_")
    add_dependencies(runtime_tests ${name})
  endif()
endforeach()

add_library(custom_call_library MODULE runtime/library.c)
target_include_directories(custom_call_library PRIVATE ${PROJECT_SOURCE_DIR}/include)
add_dependencies(runtime_custom_call_test custom_call_library)
target_compile_definitions(runtime_custom_call_test
                           PRIVATE TEST_LIBRARY="$<TARGET_FILE_NAME:custom_call_library>")
target_link_libraries(runtime_cache_test ${JANSSON})
foreach(function malloc calloc aligned_alloc posix_memalign free mmap munmap pthread_create)
  target_link_options(runtime_allocation_test PRIVATE LINKER:--wrap=${function})
endforeach()

# The tests' kernels can run on the simulated grid: see support/grid.h.
target_link_options(test_support INTERFACE LINKER:--wrap=llvm_compile_kernels
                    LINKER:--undefined=__wrap_llvm_compile_kernels)
add_executable(hilo_on_grid $<TARGET_OBJECTS:hilo>)
target_link_libraries(hilo_on_grid hilo_verbs test_support)
add_executable(count_sectors compile/gpu/count_sectors.c)
target_link_libraries(count_sectors test_support)
target_link_options(count_sectors PRIVATE LINKER:--wrap=describe_step LINKER:--wrap=hilo_executable_launch)

# So can those of the two libraries, which tests/python/package.py loads in place of the real ones.
add_library(library_on_grid MODULE $<TARGET_OBJECTS:hilo_internal>)
add_library(plugin_on_grid MODULE $<TARGET_OBJECTS:hilo_pjrt>)
foreach(library library_on_grid plugin_on_grid)
  target_link_libraries(${library} test_support)
  target_link_options(${library} PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
  set_target_properties(${library} PROPERTIES LINKER_LANGUAGE C LIBRARY_OUTPUT_DIRECTORY on-grid)
endforeach()
set_target_properties(library_on_grid PROPERTIES OUTPUT_NAME hilo)
set_target_properties(plugin_on_grid PROPERTIES OUTPUT_NAME hilo_pjrt)
add_dependencies(plugin_api_test plugin_on_grid)

# Stand-ins for NVIDIA's libraries, under their names.
file(GLOB STAND_IN_SOURCES CONFIGURE_DEPENDS devices/cuda/stand_in/*.c)
list(FILTER STAND_IN_SOURCES EXCLUDE REGEX "(blas|blas_routines|solver).c$")
add_library(stand_in_driver SHARED ${STAND_IN_SOURCES} support/grid.c)
target_include_directories(stand_in_driver PUBLIC . ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(stand_in_driver PRIVATE hilo_internal)
target_link_options(stand_in_driver PRIVATE LINKER:--exclude-libs,ALL)
add_library(stand_in_blas SHARED devices/cuda/stand_in/blas.c devices/cuda/stand_in/blas_routines.c)
target_link_libraries(stand_in_blas stand_in_driver hilo_internal)
target_link_options(stand_in_blas PRIVATE LINKER:--exclude-libs,ALL)
add_library(stand_in_solver SHARED devices/cuda/stand_in/solver.c)
target_link_libraries(stand_in_solver stand_in_driver)
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY stand-in)
set_target_properties(stand_in_blas PROPERTIES OUTPUT_NAME cublas SOVERSION 13 LIBRARY_OUTPUT_DIRECTORY stand-in)
set_target_properties(stand_in_solver PROPERTIES OUTPUT_NAME cusolver SOVERSION 12 LIBRARY_OUTPUT_DIRECTORY stand-in)
add_dependencies(test_support stand_in_blas stand_in_solver)

add_library(mock_plugin MODULE devices/pjrt/mock.c)
target_include_directories(mock_plugin PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
add_dependencies(devices_pjrt_plugin_test mock_plugin)
target_compile_definitions(devices_pjrt_plugin_test PRIVATE MOCK_PLUGIN="$<TARGET_FILE:mock_plugin>")

# Through these, scripts call the library.
foreach(path bayes/print_batched_nuts draws/print_figures draws/copy_draws)
  get_filename_component(tool ${path} NAME)
  add_executable(${tool} ${path}.c)
  target_link_libraries(${tool} hilo_internal)
endforeach()

add_executable(crossed_launches runtime/crossed_launches.c)  # cli/ranks_test.py starts it
target_link_libraries(crossed_launches hilo_internal)

add_executable(replay_reader fuzz/replay.c fuzz/readers.c)  # the fuzz targets, without libFuzzer
target_link_libraries(replay_reader test_support)

# Each *_test.py drives the command, with NumPy as the independent reader and writer of files.
find_program(PYTHON python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin REQUIRED NO_CACHE)
file(GLOB_RECURSE SCRIPTS CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.py)
# These also run as oldest_NAME, on the oldest JAX and ArviZ, once `make test-plain` has installed them.
file(GLOB OLDEST_PYTHON CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/.venv-oldest/bin/python[3])
set(ON_BOTH_ENDS "^(python|docs|builder|formats_bytecode|transform_linalg)_|_summary_test|pjrt_abi_test")
foreach(script ${SCRIPTS})
  string(REGEX REPLACE "\\.py$" "" name ${script})
  string(REPLACE "/" "_" name ${name})
  add_hilo_test(${name} ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  if(OLDEST_PYTHON AND NOT HILO_SANITIZE AND name MATCHES "${ON_BOTH_ENDS}")
    add_hilo_test(oldest_${name} ${OLDEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  endif()
  # Where JAX only gives the expected answers, the builds share what XLA compiled for them.
  if(script MATCHES "^(compile|layers|transform)/")
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0
                 JAX_COMPILATION_CACHE_DIR=${PROJECT_SOURCE_DIR}/build/xla-cache)
  endif()
endforeach()

# Sanitizers, and XLA's compiler, get a sample of the programs: `make conformance` runs them all.
foreach(device reference cpu pjrt:cpu)
  set(stride 1)
  if(HILO_SANITIZE AND device MATCHES "^pjrt")
    set(stride 101)
  elseif(HILO_SANITIZE OR device MATCHES "^pjrt")
    set(stride 7)
  endif()
  string(REPLACE ":" "_" name conformance_${device})
  add_hilo_test(${name} ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/conformance/testdata.py
                ${device} ${stride})
endforeach()

# The default kernel, built as a user's would be: no other file of src/ can be included or linked.
add_executable(outside_kernel bayes/outside_kernel.c)
foreach(file bayes/kernels/nuts.c bayes/kernels/orbit.c bayes/kernels/orbit.h bayes/kernels/integrator.c
             bayes/kernels/integrator.h bayes/kernels/kernels.h bayes/kernels/kernels.def bayes/vectors.c
             bayes/vectors.h bayes/splitmix.c bayes/splitmix.h base/splitmix.h)
  configure_file(${PROJECT_SOURCE_DIR}/src/${file} outside/${file} COPYONLY)
  target_sources(outside_kernel PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/outside/${file})
endforeach()
target_include_directories(outside_kernel PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/outside)
target_link_libraries(outside_kernel hilo_shared ${CMOCKA})
add_hilo_test(bayes_outside_kernel_test outside_kernel)

add_executable(print_distribution bayes/print_distribution.c)
target_link_libraries(print_distribution hilo_shared)
