# What `make install` and `make deb` ship. No installed file names its prefix, so the tree can move.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME hilo)
set(CMAKE_SKIP_INSTALL_ALL_DEPENDENCY ON)  # or packaging would build the tests
set(made ${PROJECT_BINARY_DIR}/packaging)
set(plugin_folder ${CMAKE_INSTALL_LIBDIR}/hilo)
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hilo)

set_target_properties(hilo_shared PROPERTIES
                      EXPORT_NAME hilo VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(hilo_static PROPERTIES EXPORT_NAME static)
target_link_libraries(hilo_static INTERFACE "$<INSTALL_INTERFACE:${HILO_SYSTEM_FLAGS}>")

install(TARGETS hilo)
install(TARGETS hilo_shared hilo_static EXPORT hilo INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS hilo_pjrt DESTINATION ${plugin_folder})
install(DIRECTORY include/hilo TYPE INCLUDE)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE PATTERN CMakeLists.txt EXCLUDE)

install(EXPORT hilo NAMESPACE hilo:: FILE hilo-config.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(${made}/hilo-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${made}/hilo-config-version.cmake DESTINATION ${cmake_folder})

# `pkg-config --static` leaves the linker to prefer the shared library, so the archive has its own file.
file(RELATIVE_PATH to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN HILO_SYSTEM_FLAGS " " system_flags)
function(install_pkg_config name libs)
  configure_file(packaging/hilo.pc.in ${made}/${name}.pc @ONLY)
  install(FILES ${made}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
install_pkg_config(hilo "-L\${libdir} -lhilo")
install_pkg_config(hilo-static "\${libdir}/libhilo.a ${system_flags}")

add_executable(describe packaging/describe.c)
target_link_libraries(describe PRIVATE hilo_verbs)
foreach(form 1 bash zsh fish)
  add_custom_command(OUTPUT ${made}/hilo.${form} COMMAND describe ${form} > ${made}/hilo.${form}
                     DEPENDS describe)
  list(APPEND descriptions ${made}/hilo.${form})
endforeach()
add_custom_target(hilo_manual ALL DEPENDS ${descriptions})
set(share ${CMAKE_INSTALL_DATADIR})
install(FILES ${made}/hilo.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${made}/hilo.bash DESTINATION ${share}/bash-completion/completions RENAME hilo)
install(FILES ${made}/hilo.zsh DESTINATION ${share}/zsh/site-functions RENAME _hilo)
install(FILES ${made}/hilo.fish DESTINATION ${share}/fish/vendor_completions.d)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# dpkg-shlibdeps finds the libraries that are linked. Those that are loaded when needed are named here.
set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Hilo maintainers <maintainers@hilo.invalid>"
    CACHE STRING "The maintainer that the Debian package names")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION [[
Hilo turns a program that JAX exported, or one written in C, into a native
function, and has Bayesian samplers on top. This package holds the command,
the C library with its headers, and the PJRT plugin.]])
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libllvm19 | libllvm20 | libllvm21 | libllvm22 | libllvm18")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libopenblas0-pthread | liblapack.so.3, gcc | c-compiler")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libnetcdf-dev, openmpi-bin, zlib1g-dev, libjansson-dev, nettle-dev")
file(WRITE ${made}/shlibs "libhilo ${PROJECT_VERSION_MAJOR} hilo (>= ${PROJECT_VERSION})\n")
file(WRITE ${made}/triggers "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${made}/shlibs ${made}/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_HILO_LIBDIR ${CMAKE_INSTALL_LIBDIR})
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian/policy.cmake)
include(CPack)
