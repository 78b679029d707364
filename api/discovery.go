package api

// IdentityLabel marks the objects of the dispatcher's identity on a worker. Its value is the origin.
const IdentityLabel = Group + "/identity-of"
