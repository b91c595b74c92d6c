from layout.commands import main

main(prog_name="layout")
