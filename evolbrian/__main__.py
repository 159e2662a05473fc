from evolbrian.cli.main import main

main()
