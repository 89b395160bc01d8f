import { retrySuite } from './retries.js';
import { onSqlite } from './world.js';

retrySuite(onSqlite);
