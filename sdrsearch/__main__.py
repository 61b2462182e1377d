from sdrsearch.cli.main import main

main()
