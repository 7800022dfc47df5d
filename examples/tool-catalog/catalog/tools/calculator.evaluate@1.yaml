builtin: calculator.evaluate
