from lockstep.gpu_check import main

main()
