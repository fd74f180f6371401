project('rdc', 'cpp', 'cuda')
executable('app', 'main.cu', 'util.cu', 'lib_used.cu', cuda_args: '-rdc=true')
