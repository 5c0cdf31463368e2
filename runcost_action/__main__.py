from runcost_action.app.cli import main

raise SystemExit(main())
