from regcli.cli.main import main

main()
