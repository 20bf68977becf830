from hyperrec.cli import main

main()
