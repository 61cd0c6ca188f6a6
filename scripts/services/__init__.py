"""Real servers and misbehaving proxies on loopback, for the tests and the benchmark."""
