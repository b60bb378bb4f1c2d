from tickplant.cli import main

main()
