"""Running a Plan. `run`, `prove`, `audit` and pytest all come through here. The engine never prints."""
