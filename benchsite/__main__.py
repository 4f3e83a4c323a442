from benchsite.cli import main

main()
