"""The values of a change to a store, which the engines and the executor share."""
