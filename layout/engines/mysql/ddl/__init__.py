"""Writing statements: to create, alter and dump objects, with what each costs."""
