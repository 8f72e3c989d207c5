from mnarbench.cli import main

main()
