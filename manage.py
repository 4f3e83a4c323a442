#!/usr/bin/env python
from benchsite.cli import main

if __name__ == "__main__":
    main()
