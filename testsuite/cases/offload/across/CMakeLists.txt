# For nvcc, or with -DWITH_CLANG=ON for HIP through the C++ compiler. RUNTIME is linked before the real one.
cmake_minimum_required(VERSION 3.20)
project(across LANGUAGES CXX)
if(WITH_CLANG)
  set_source_files_properties(base.cu left.cu right.cu top.cu main.cu PROPERTIES LANGUAGE CXX)
  add_compile_options(-xhip --offload-arch=gfx90a -nogpuinc -nogpulib -O1 -fgpu-rdc --offload-new-driver)
else()
  enable_language(CUDA)
endif()
link_libraries(${RUNTIME})

add_library(base SHARED base.cu)
add_library(left SHARED left.cu)
add_executable(app main.cu)
target_link_libraries(left PRIVATE base)
target_link_libraries(app PRIVATE left)

find_package(gpuld REQUIRED)
gpuld_defer_device_link(base left)
gpuld_device_link(app MAP app.map)
gpuld_linker_script(app layout.ld)
gpuld_budget(app "KERNEL_REGISTERS(\"from_*\") <= ${REGISTERS}")

# Targets that the device link gets to know only after the calls above.
add_library(right STATIC right.cu)
add_library(top OBJECT top.cu)
set_target_properties(right top PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
target_link_libraries(top PRIVATE right)
target_link_libraries(app PRIVATE "$<$<NOT:$<CONFIG:Small>>:top>")
