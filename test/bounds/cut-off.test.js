import { cutOffSuite } from './cut-off.js';
import { onSqlite } from './world.js';

cutOffSuite(onSqlite);
