from jiuwen_team.cli.main import main

main()
