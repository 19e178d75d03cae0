from methbridge.cli import main

main()
