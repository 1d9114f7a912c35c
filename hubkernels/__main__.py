from hubkernels.cli.app import main

main()
