from leader.cli.main import main

main()
