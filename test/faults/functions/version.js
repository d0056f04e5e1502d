/** Each deploy writes this file anew. */
export const VERSION = 0;
