"""Lower bounds on the altered samples that hide an incident from a band."""
