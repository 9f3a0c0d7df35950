install(FILES system/aloftd.socket DESTINATION lib/systemd/system)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME aloft.conf)

# The services name aloftd by its full path, which is known only at `cmake --install --prefix`.
foreach(manager IN ITEMS system user)
  install(CODE "
    set(bindir \"${CMAKE_INSTALL_BINDIR}\")
    cmake_path(ABSOLUTE_PATH bindir BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
    configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/${manager}/aloftd.service.in\"
                   \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/lib/systemd/${manager}/aloftd.service\" @ONLY)")
endforeach()
