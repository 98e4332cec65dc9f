from biosym._cli import main

main()
