/** A wrap's name. It has no comma, so that a list in a control can hold it. */
export const WRAP_NAME = /^[\p{L}\p{N}](?:[\p{L}\p{M}\p{N} ._@+()-]{0,62}[\p{L}\p{M}\p{N})])?$/u;
export const WRAP_NAME_RULE = 'up to 64 letters, digits, spaces and . _ @ + ( ) -';
