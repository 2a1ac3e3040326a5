from treadle_cli import main

raise SystemExit(main())
