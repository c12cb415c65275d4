from dllogic.cli.main import main

raise SystemExit(main())
