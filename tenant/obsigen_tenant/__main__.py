from obsigen_tenant.cli import main

raise SystemExit(main())
