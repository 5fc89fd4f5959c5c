"""How the agents of the leading process are prompted and equipped, by the kind of model that they run on."""
