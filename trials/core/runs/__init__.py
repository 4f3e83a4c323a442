"""A model run's protocol, packets, calls, costs and traces. The caller passes in the clients for outside services."""
