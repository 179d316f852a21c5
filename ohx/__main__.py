from ohx.cli.main import main

main()
