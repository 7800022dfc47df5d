"""What every action, protocol, witness and secret source declares, and what it is given to work with."""
