/** workerd names the cache of `caches.open` in this, and sends none for `caches.default`. */
export const CACHE_NAME_HEADER = "cf-cache-namespace";
