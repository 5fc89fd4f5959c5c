"""How a teammate is prompted and equipped, by the kind of model that it runs on."""
