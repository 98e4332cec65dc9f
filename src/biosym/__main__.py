from biosym._api.cli import main

main()
