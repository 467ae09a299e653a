"""DBpedia-INF: does a hypothesis follow from facts in a text and soft rules?"""
