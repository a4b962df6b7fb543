"""The platform and the tests of `env=external`, whose episodes outside simulators play."""
