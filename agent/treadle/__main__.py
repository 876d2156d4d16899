from treadle.cli.launch import main

main()
