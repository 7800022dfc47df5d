"""The worker: it plans, and asks the Hub for actions. It holds no token for any app."""
