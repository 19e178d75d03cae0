"""R's `.rds` and `.RData` files. Python parses them, so that code hidden in one can never run."""
