from edge_reid.cli import main

main()
