"""The policies that propose a relax factor and a ratio for each tenant."""
