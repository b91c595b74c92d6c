from layout.commands import main

main()
