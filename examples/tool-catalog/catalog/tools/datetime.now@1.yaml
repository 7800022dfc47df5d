builtin: datetime.now
