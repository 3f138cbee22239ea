"""The nodes. Imports run one way: node schemas, then `hooks`, then `core`."""
