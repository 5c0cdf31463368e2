from runcost_action.cli import main

raise SystemExit(main())
